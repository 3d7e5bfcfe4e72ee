<!DOCTYPE qgis [
  <!ENTITY here "status IS NOT 'rejected' AND presence IS NOT 'missing'">
  <!ENTITY edge '<prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Pole" filter="&here;" scalemaxdenom="5000"/>
      <rule symbol="1" label="No longer found" filter="presence = 'missing' AND status IS NOT 'rejected'"/>
      <rule symbol="2" label="To review" filter="status = 'review'" scalemaxdenom="2500"/>
      <rule symbol="3" label="Only in the register" filter="origin = 'register' AND &here;" scalemaxdenom="5000"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="square"/><prop k="size" v="2.8"/><prop k="color" v="#222222"/><prop k="size_unit" v="RenderMetersInMapUnits"/><prop k="size_map_unit_scale" v="3x:0,0,1,1.5,1,2.8"/>&edge;</layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="cross2"/><prop k="size" v="3"/><prop k="color" v="#cc3311"/><prop k="outline_color" v="#cc3311"/><prop k="outline_width" v="0.6"/></layer></symbol>
      <symbol name="2" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="5.6"/><prop k="color" v="238,51,119,40"/><prop k="outline_color" v="#ee3377"/><prop k="outline_width" v="0.35"/></layer></symbol>
      <symbol name="3" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="4.4"/><prop k="color" v="255,255,255,160"/><prop k="outline_color" v="#555555"/><prop k="outline_style" v="dot"/><prop k="outline_width" v="0.3"/></layer></symbol>
    </symbols>
  </renderer-v2>
  <labeling type="rule-based">
    <rules>
      <rule scalemaxdenom="600" filter="status IS NOT 'rejected'">
        <settings>
          <text-style fieldName="km_text" isExpression="1" fontSize="7.5" textColor="#555555" textOpacity="1" multilineHeight="1" fontWeight="50">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="0" dist="2.5" priority="4" distUnits="MM"/>
          <rendering drawLabels="1" obstacle="1"/>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
