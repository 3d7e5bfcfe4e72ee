<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer" symbollevels="0" enableorderby="0">
    <rules key="{b6a28dc0-eef9-5c6f-b1d5-3fdec2a14250}">
      <rule label="Joint" symbol="0" filter="status IS NOT 'rejected' AND presence IS NOT 'missing'" scalemaxdenom="1000" key="{5cec808a-6d93-5792-993f-52706f59d329}"/>
      <rule label="No longer found" symbol="1" filter="status IS NOT 'rejected' AND presence = 'missing'" scalemaxdenom="1000" key="{9b226605-535b-5e03-bae1-92e467e04f57}"/>
      <rule label="To review" symbol="2" filter="status = 'review'" scalemaxdenom="1000" key="{b6ca895d-3264-5fb1-864b-69a9d79c4c96}"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker" alpha="1" clip_to_extent="1">
        <layer class="SimpleMarker" pass="1" enabled="1">
          <Option type="Map">
            <Option name="name" type="QString" value="circle"/>
            <Option name="size" type="QString" value="1.7"/>
            <Option name="color" type="QString" value="255,255,255,255"/>
            <Option name="outline_color" type="QString" value="34,34,34,255"/>
            <Option name="outline_width" type="QString" value="0.35"/>
            <Option name="joinstyle" type="QString" value="miter"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="1" type="marker" alpha="1" clip_to_extent="1">
        <layer class="SimpleMarker" pass="1" enabled="1">
          <Option type="Map">
            <Option name="name" type="QString" value="cross2"/>
            <Option name="size" type="QString" value="2"/>
            <Option name="color" type="QString" value="204,51,17,255"/>
            <Option name="outline_color" type="QString" value="204,51,17,255"/>
            <Option name="outline_width" type="QString" value="0.6"/>
            <Option name="joinstyle" type="QString" value="miter"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="2" type="marker" alpha="1" clip_to_extent="1">
        <layer class="SimpleMarker" pass="0" enabled="1">
          <Option type="Map">
            <Option name="name" type="QString" value="circle"/>
            <Option name="size" type="QString" value="3.8"/>
            <Option name="color" type="QString" value="238,51,119,40"/>
            <Option name="outline_color" type="QString" value="238,51,119,255"/>
            <Option name="outline_width" type="QString" value="0.35"/>
            <Option name="joinstyle" type="QString" value="miter"/>
          </Option>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
</qgis>
