<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer" symbollevels="0" enableorderby="0">
    <rules key="{13d7c72d-8c90-5e4a-ae0d-23006584c937}">
      <rule label="Insulator" symbol="0" filter="status IS NOT 'rejected' AND presence IS NOT 'missing'" scalemaxdenom="1200" key="{edfb6e88-1006-5530-a20e-25d43900da58}"/>
      <rule label="No longer found" symbol="1" filter="status IS NOT 'rejected' AND presence = 'missing'" key="{e7250f12-d081-5c6a-b4bc-b3a185c8fe44}"/>
      <rule label="To review" symbol="2" filter="status = 'review'" scalemaxdenom="1200" key="{057f9fb3-806f-51a3-8cd2-2f5f18ea17dc}"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker" alpha="1" clip_to_extent="1">
        <layer class="SimpleMarker" pass="1" enabled="1">
          <Option type="Map">
            <Option name="name" type="QString" value="circle"/>
            <Option name="size" type="QString" value="1.7"/>
            <Option name="color" type="QString" value="0,153,136,255"/>
            <Option name="outline_color" type="QString" value="255,255,255,255"/>
            <Option name="outline_width" type="QString" value="0.2"/>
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
            <Option name="size" type="QString" value="3.4"/>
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
